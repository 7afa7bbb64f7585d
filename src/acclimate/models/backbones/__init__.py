"""timm networks, prepared for detection."""
