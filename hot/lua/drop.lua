-- Deletes blocks. One that is already gone is no error.
-- ARGV: epoch, token, then the names of the blocks. Reply: ok, fenced or behind.
local verdict = standing()
if verdict == 'ok' then
  call_with_rest('HDEL', blocks, 3, #ARGV)
end
return verdict
