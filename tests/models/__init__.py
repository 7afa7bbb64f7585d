"""A package, so that its helpers are found before any module of the same name."""
