"""The recommended test: views of each variable, and the products between them."""
