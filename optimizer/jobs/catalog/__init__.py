"""Skills that are installed together: which compete, how queries are routed, and what fits in the listing."""
