-- Runs before every script. KEYS[1] is the state hash and KEYS[2] a queue's list.
-- IDs stay strings throughout, since Lua's numbers round above 2^53.
local state = KEYS[1]

-- Redis does not say which command of a script an ACL forbids.
local function call(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if string.find(reply.err, "can't run this command", 1, true) or string.find(reply.err, 'no permissions to run', 1, true) then
    error('scripts need the command ' .. command .. '; allow this user ' .. command, 0)
  end
  return redis.call(command, ...) -- fails again, in the form that clients recognise
end

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

-- run_id changes with the process, and master_replid when a replica is promoted.
local server = info('server')
local process, history = string.match(server, 'run_id:(%x+)'), string.match(info('replication'), 'master_replid:(%x+)')
if not (process and history) then
  return redis.error_reply('ERR scripts cannot read run_id and master_replid, which guard against repeats; allow this user INFO')
end
local stamp = process .. ':' .. history
if call('HGET', state, 'stamp') ~= stamp then
  call('UNLINK', state, KEYS[2] or state)
  call('HSET', state, 'stamp', stamp)
end

local function field(name)
  return call('HGET', state, name) or '0'
end

local function greater(a, b)
  return #a > #b or (#a == #b and a > b)
end

local function raise(name, id)
  local rises = greater(id, field(name))
  if rises then call('HSET', state, name, id) end
  return rises
end

-- Returns the time in microseconds, as digits. Before Redis 6.2, INFO does not have it.
local function microseconds()
  local digits = string.match(server, 'server_time_usec:(%d+)')
  if digits then return digits end
  local time = call('TIME')
  return time[1] .. string.format('%06d', time[2])
end

-- With the time in it, a resent command cannot bring a used token back.
local function newToken(nonce)
  return nonce .. ':' .. microseconds()
end

-- Returns the token that installs the next block, or '' while it is another
-- caller's turn. A turn that runs out passes the same token on, so that slow
-- callers do not void each other's work.
local function refillToken(nonce, turnMillis)
  local now = math.floor(microseconds() / 1000)
  if math.abs(now - field('turn_began')) < tonumber(turnMillis) then return '' end
  call('HSET', state, 'turn_began', string.format('%.0f', now))
  call('HSETNX', state, 'token', newToken(nonce))
  return field('token')
end

-- Spends the token on a block of lowest..highest and returns nothing. Otherwise
-- it returns the reply: '' if the token is used or void, or the number that a
-- block must exceed.
local function refuseBlock(token, lowest, highest)
  if field('token') ~= token then return {''} end
  if not greater(lowest, field('top')) then return {field('top')} end
  call('HDEL', state, 'token', 'turn_began')
  call('HSET', state, 'top', highest)
end

local function append(list, ids, first)
  for i = first, #ids, 1000 do -- unpack has a limit
    call('RPUSH', list, unpack(ids, i, math.min(i + 999, #ids)))
  end
end
