-- ARGV: count, nonce, turn. Returns a refill token or '', the block, and the
-- positions in it from and up to which the caller may use it.
local from = tonumber(field('taken'))
local wanted = from + ARGV[1]
local to = math.min(wanted, tonumber(field('size')))
if to > from then call('HSET', state, 'taken', to) end
local token = to < wanted and refillToken(ARGV[2], ARGV[3]) or ''
return {token, call('HGET', state, 'block') or '', tostring(from), tostring(to)}
