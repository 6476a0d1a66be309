"""What AudioSocket and WebSocket share: one TCP connection for each call, and audio that it carries."""
