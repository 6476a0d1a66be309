"""Scripts that build and measure the product. None of this is installed on a gateway."""
