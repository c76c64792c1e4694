"""Making room by evicting pods of lower priority."""
