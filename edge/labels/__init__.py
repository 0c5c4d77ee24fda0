"""Files of labelled images, and scores against them."""
