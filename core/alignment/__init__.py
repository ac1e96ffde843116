"""Lining a feed's pictures up with stored ones, for references and history alike."""
