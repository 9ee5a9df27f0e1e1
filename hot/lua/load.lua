-- Adds a part of a copy to a namespace that has no head. The last part adds the head, so a repeated or late part changes nothing.
-- KEYS, after the usual three: the key of a large block, if the part is one.
-- ARGV: the kind of part, and then
--   blocks: a name and data for each block
--   entries: an id and an entry for each commit
--   head: how many blocks and entries the copy has, and then the head's fields and values.
-- Reply: ok, or behind if Redis has lost an earlier part.
if redis.call('EXISTS', head) == 1 then
  return 'ok'
elseif KEYS[4] then
  redis.call('SET', KEYS[4], ARGV[3])
  redis.call('HSET', blocks, ARGV[2], '')
elseif ARGV[1] == 'blocks' then
  call_with_rest('HSET', blocks, 2, #ARGV)
elseif ARGV[1] == 'entries' then
  for i = 2, #ARGV, 2 do
    redis.pcall('XADD', journal, ARGV[i], 'e', ARGV[i + 1]) -- it refuses an entry that an earlier attempt has added
  end
elseif redis.call('HLEN', blocks) ~= tonumber(ARGV[2]) or redis.call('XLEN', journal) ~= tonumber(ARGV[3]) then
  redis.call('DEL', journal) -- a stream cannot be filled in from its middle
  return 'behind'
else
  call_with_rest('HSET', head, 4, #ARGV)
end
return 'ok'
