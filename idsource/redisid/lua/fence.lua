-- Runs before every script. KEYS[1] is the state hash and KEYS[2] a queue's list.
-- IDs stay strings throughout, since Lua's numbers round above 2^53.
local state = KEYS[1]

local function info(section, name)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and string.match(text, name .. ':(%x+)')
end

-- run_id changes with the process, and master_replid when a replica is promoted.
local process, history = info('server', 'run_id'), info('replication', 'master_replid')
if not (process and history) then
  return redis.error_reply('ERR scripts cannot read run_id and master_replid, which guard against repeats; allow this user INFO')
end
local stamp = process .. ':' .. history
if redis.call('HGET', state, 'stamp') ~= stamp then
  redis.call('UNLINK', state, KEYS[2] or state)
  redis.call('HSET', state, 'stamp', stamp)
end

local function field(name)
  return redis.call('HGET', state, name) or '0'
end

local function greater(a, b)
  return #a > #b or (#a == #b and a > b)
end

local function raise(name, id)
  local rises = greater(id, field(name))
  if rises then redis.call('HSET', state, name, id) end
  return rises
end

-- With the time in it, a resent command cannot bring a used token back.
local function newToken(nonce)
  return nonce .. ':' .. table.concat(redis.call('TIME'), '.')
end

-- Returns the token that installs the next block, or '' while it is another
-- caller's turn. A turn that runs out passes the same token on, so that slow
-- callers do not void each other's work.
local function refillToken(nonce, turnMillis)
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  if math.abs(now - field('turn_began')) < tonumber(turnMillis) then return '' end
  redis.call('HSET', state, 'turn_began', string.format('%.0f', now))
  redis.call('HSETNX', state, 'token', newToken(nonce))
  return field('token')
end

-- Spends the token on a block of lowest..highest and returns nothing. Otherwise
-- it returns the reply: '' if the token is used or void, or the number that a
-- block must exceed.
local function refuseBlock(token, lowest, highest)
  if field('token') ~= token then return {''} end
  if not greater(lowest, field('top')) then return {field('top')} end
  redis.call('HDEL', state, 'token', 'turn_began')
  redis.call('HSET', state, 'top', highest)
end

local function append(list, ids, first)
  for i = first, #ids, 1000 do -- unpack has a limit
    redis.call('RPUSH', list, unpack(ids, i, math.min(i + 999, #ids)))
  end
end
