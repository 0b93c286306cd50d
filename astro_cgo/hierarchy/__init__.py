"""Max-trees, the component-graph, their tests of significance, and the segments of their objects."""
