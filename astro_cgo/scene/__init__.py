"""Sources as models of their light: fitting them, and subtracting them."""
