-- Gives up the journal, so that commits count from 1 again. It may also replace the manifest.
-- ARGV: epoch, token, and optionally a manifest's number, which is 0 for none, and the manifest.
-- Reply: ok, fenced or behind.
local status = check_owner()
if status ~= 'ok' then
  return status
end
redis.call('DEL', journal)
redis.call('HSET', head, 'commit', 0, 'trimmed', 0)
if ARGV[3] == '0' then
  redis.call('HDEL', head, 'manifest-number', 'manifest')
elseif ARGV[3] then
  redis.call('HSET', head, 'manifest-number', ARGV[3], 'manifest', ARGV[4])
end
return 'ok'
