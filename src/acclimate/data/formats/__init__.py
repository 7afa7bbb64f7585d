"""One reader per label format. Each turns files into a draft, and leaves every shared check to `assembly`."""
