-- Quotas. This runs after the functions above, which settle a job's partitions and nodes.

local submit_whole_slices, modify_whole_slices = slurm_job_submit, slurm_job_modify

-- Each pool that Slurm may choose for a job of so many nodes, with the chips that the job would have there.
local function choices_for(names, nodes)
  local all, admitted = {}, {}
  for _, name in ipairs(names) do
    local pool = pools[name]
    local choice = {pool = name, chips = math.ceil(nodes / pool.hosts) * pool.hosts * pool.chips}
    table.insert(all, choice)
    if pool.hosts <= nodes and nodes <= pool.hosts * pool.most then table.insert(admitted, choice) end
  end
  -- A job from before the filter may have left its node count to the partition.
  return #admitted > 0 and admitted or all
end

-- Why no zone can ever hold the job, if none can. A job's slices are all in one zone.
local function why_it_never_fits(choice)
  if not rooms_of[choice.pool] then return nil end
  local causes, said = {}, {}
  for _, room in ipairs(rooms_of[choice.pool]) do
    local cause = room.ends_at and os.time() >= room.ends_at and room.ended or choice.chips > room.chips and room.limit
    if not cause then return nil end
    if not said[cause] then table.insert(causes, cause) end
    said[cause] = true
  end
  return string.format("this job needs %d chips of %s in one zone, but %s", choice.chips, choice.pool, table.concat(causes, ", and "))
end

local function check_fit(choices)
  local why
  for _, choice in ipairs(choices) do
    why = why_it_never_fits(choice)
    if not why then break end
  end
  return why and refuse(slurm.ESLURM_ACCOUNTING_POLICY, "%s", why) or slurm.SUCCESS
end

-- A job has one list of licenses for all its partitions, so it asks for what it needs in every one of them.
local function chip_licenses(choices)
  local list = {}
  for license in pairs(choices[1] and licenses_of[choices[1].pool] or {}) do
    local chips = math.huge
    for _, choice in ipairs(choices) do
      chips = math.min(chips, licenses_of[choice.pool][license] and choice.chips or 0)
    end
    if chips > 0 then table.insert(list, string.format("%s:%d", license, chips)) end
  end
  table.sort(list)
  return list
end

-- Gives `request` the job's own licenses among `asked`, and ours in place of any of ours that it had.
local function take_chips(request, asked, partitions, nodes, waits)
  local names, only_pools = pools_in(partitions)
  local choices = only_pools and choices_for(names, nodes or 1) or {}
  local verdict = waits and check_fit(choices) or slurm.SUCCESS
  -- Slurm takes no further license beside a choice of licenses, such as a|b.
  if verdict ~= slurm.SUCCESS or string.find(asked, "|", 1, true) then return verdict end
  local list, had_ours = {}, false
  for license in string.gmatch(asked, "[^,;]+") do
    if string.sub(license, 1, #license_prefix) == license_prefix then had_ours = true else table.insert(list, license) end
  end
  local ours = chip_licenses(choices)
  if had_ours or #ours > 0 then
    for _, license in ipairs(ours) do table.insert(list, license) end
    -- From Lua, an empty text would mean no change. Slurm reads a lone comma as an empty list.
    request.licenses = #list > 0 and table.concat(list, ",") or ","
  end
  return slurm.SUCCESS
end

function slurm_job_submit(job, part_list, uid)
  local verdict = submit_whole_slices(job, part_list, uid)
  if verdict ~= slurm.SUCCESS then return verdict end
  return take_chips(job, job.licenses or "", partitions_of(job, part_list), given(job.min_nodes), true)
end

function slurm_job_modify(change, job, part_list, uid)
  local verdict = modify_whole_slices(change, job, part_list, uid)
  local waits = job.job_state % 256 == 0 -- The higher bits are flags.
  -- Slurm lets only an operator change a running job's licenses, so one that shrinks keeps them.
  local moves = waits and (change.partition or given(change.min_nodes))
  if verdict ~= slurm.SUCCESS or not (moves or change.licenses) then return verdict end
  local nodes = given(change.min_nodes) or given(job.min_nodes)
  return take_chips(change, change.licenses or job.licenses or "", change.partition or job.partition, nodes, waits)
end
