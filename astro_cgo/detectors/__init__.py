"""The detectors: one base class that holds the interface, and a small subclass for each method."""
