-- KEYS[3] is a key of the caller's own. Stores there the token for one return.
local token = newToken('return')
call('SET', KEYS[3], token, 'EX', 60)
return {token}
