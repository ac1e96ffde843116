"""What feeds have shown: reruns, repeats and looking back."""
