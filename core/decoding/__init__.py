"""From compressed packets to pictures, decoding as little as will do."""
