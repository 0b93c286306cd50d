"""A result as a folder of files: its layout, its one writer and its one reader."""
