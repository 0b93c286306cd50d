"""The component-graph detector: from the filtered bands to a hierarchy of sources, and their segments."""
