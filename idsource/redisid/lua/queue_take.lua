-- ARGV: count, nonce, turn, low-water mark. Returns a refill token or '', then the IDs.
local reply = call('LRANGE', KEYS[2], 0, ARGV[1] - 1)
call('LTRIM', KEYS[2], #reply, -1)
local low = call('LLEN', KEYS[2]) < tonumber(ARGV[4])
table.insert(reply, 1, low and refillToken(ARGV[2], ARGV[3]) or '')
return reply
