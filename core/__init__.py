"""The method: packets in, airings out. No asyncio, Redis, MQTT or clock."""
