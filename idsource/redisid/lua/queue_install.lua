-- ARGV: token, lowest, highest, lowest - 1, then the IDs.
local refusal = refuseBlock(ARGV[1], ARGV[2], ARGV[3])
if refusal then return refusal end
-- What was advanced past before a reset is forgotten, so no ID from then comes back.
if call('HSETNX', state, 'filled', 1) == 1 then raise('floor', ARGV[4]) end
append(KEYS[2], ARGV, 5)
return {''}
