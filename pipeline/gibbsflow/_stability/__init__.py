"""Which of a model's topics other seeds find too."""
