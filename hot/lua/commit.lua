-- Applies a commit if it is the next one.
-- ARGV: epoch, token, commit number, journal entry, then a name and data for each block.
-- Reply: ok, fenced, behind or superseded.
local verdict, last = standing()
if verdict ~= 'ok' then
  return verdict
end
local number = tonumber(ARGV[3])
if number > last + 1 then
  return 'behind'
elseif number < last then
  return 'superseded'
elseif number > last then
  redis.call('XADD', journal, ARGV[3] .. '-0', 'e', ARGV[4])
  call_with_rest('HSET', blocks, 5, #ARGV)
end
-- A repeat writes too. Redis may have died between writing the first attempt and
-- syncing it, and only a write makes it sync before it replies.
redis.call('HSET', head, 'commit', ARGV[3])
return 'ok'
