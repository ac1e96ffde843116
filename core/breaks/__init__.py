"""Finding advert breaks, from cues or from the spots in them."""
