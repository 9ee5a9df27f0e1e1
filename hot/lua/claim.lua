-- Makes the caller the owner, and fences any earlier one.
-- ARGV: store id, token, format, the commit number at which an empty namespace starts,
-- and the grant, which is empty for a plain claim.
-- Reply: the new head's store, epoch, commit, trimmed and format; or foreign, headless, fenced.
local store = redis.call('HGET', head, 'store')
if not store then
  if redis.call('EXISTS', journal, blocks) > 0 then
    return 'headless'
  end
  redis.call('HSET', head, 'store', ARGV[1], 'format', ARGV[3], 'commit', ARGV[4], 'trimmed', ARGV[4])
elseif store ~= ARGV[1] then
  return 'foreign'
elseif ARGV[5] ~= '' and tonumber(redis.call('HGET', head, 'grant') or 0) > tonumber(ARGV[5]) then
  return 'fenced'
end
if ARGV[5] ~= '' then
  redis.call('HSET', head, 'grant', ARGV[5])
end
redis.call('HINCRBY', head, 'epoch', 1)
redis.call('HSET', head, 'token', ARGV[2])
return redis.call('HMGET', head, 'store', 'epoch', 'commit', 'trimmed', 'format')
