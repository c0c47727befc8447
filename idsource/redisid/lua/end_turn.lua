-- ARGV: token. Lets another caller refill at once.
if field('token') == ARGV[1] then call('HDEL', state, 'turn_began') end
return {}
