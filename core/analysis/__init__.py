"""From packets to small pictures, and the signatures of pieces of shots."""
