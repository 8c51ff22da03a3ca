"""The pages under /review, on which people answer the cases that wait for them."""
