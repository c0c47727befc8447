-- ARGV: id, block, count. Keeps later blocks above id, skips the first count IDs
-- if the block is still the one given, and returns the block and how much is taken.
raise('top', ARGV[1])
local block = call('HGET', state, 'block') or ''
if block == ARGV[2] then raise('taken', ARGV[3]) end
return {block, field('taken')}
