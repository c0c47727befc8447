-- ARGV: token, then the IDs. Spending the token makes a resend do nothing, which
-- matters once another caller has taken an ID that the first send returned.
if call('GET', KEYS[3]) ~= ARGV[1] then return {} end
call('DEL', KEYS[3])
local floor, top = field('floor'), field('top')
for i = #ARGV, 2, -1 do
  local id = ARGV[i]
  if greater(id, floor) and not greater(id, top) and not call('LPOS', KEYS[2], id) then
    call('LPUSH', KEYS[2], id)
  end
end
return {}
