-- ARGV: token, lowest, highest, block, size.
local refusal = refuseBlock(ARGV[1], ARGV[2], ARGV[3])
if refusal then return refusal end
call('HSET', state, 'block', ARGV[4], 'size', ARGV[5], 'taken', 0)
return {''}
