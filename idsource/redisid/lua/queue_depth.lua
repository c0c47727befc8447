return {tostring(call('LLEN', KEYS[2]))}
