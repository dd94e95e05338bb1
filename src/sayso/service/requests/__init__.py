"""A request, from the call that makes it to the report that ends it."""
