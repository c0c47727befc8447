-- ARGV: id. Drops the IDs up to it, and keeps later blocks and returns above it.
raise('top', ARGV[1])
if raise('floor', ARGV[1]) then
  local kept = {}
  for _, id in ipairs(call('LRANGE', KEYS[2], 0, -1)) do
    if greater(id, ARGV[1]) then kept[#kept + 1] = id end
  end
  call('UNLINK', KEYS[2])
  append(KEYS[2], kept, 1)
end
return {}
