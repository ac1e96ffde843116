"""How signatures and history are packed into bytes."""
