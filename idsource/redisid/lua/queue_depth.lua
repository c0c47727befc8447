return {tostring(redis.call('LLEN', KEYS[2]))}
