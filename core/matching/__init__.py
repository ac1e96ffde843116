"""From a feed's pieces to airings."""
