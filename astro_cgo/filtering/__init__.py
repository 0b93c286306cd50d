"""The bands filtered and combined into detection images, and the S/N at which a peak there is significant."""
