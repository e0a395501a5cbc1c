"""`larder plan` reads its table however that was saved, and finds the best shares."""

import itertools
import json
import random
import re
import textwrap

import pytest

from harness.product import LARDER, ROOT, run

HEADER = "job,dataset,size,demand\n"
# With room for everything, a plan shows each size and each demand as it was read.
AS_READ = {"datasets": [{"dataset": "coco", "cache": 1_500_000_000}],
           "jobs": [{"job": "détr", "bandwidth": 0, "throughput": 25_600_000}]}


def plan(table, capacity, bandwidth, *flags, **kwargs):
    return run([LARDER, "plan", "-", f"--capacity={capacity}", f"--bandwidth={bandwidth}", *flags],
               input=table, **kwargs)


def shares(*args):
    """The caches, the bandwidths and the throughputs."""
    result = json.loads(plan(*args, "--json").stdout)
    return ([dataset["cache"] for dataset in result["datasets"]],
            *([job[field] for job in result["jobs"]] for field in ("bandwidth", "throughput")))


def test_the_example_in_the_manual_is_what_it_prints():
    page = (ROOT / "docs/planning.md").read_text()
    table, words, output = re.search(r"    \$ cat .*\n((?s:.*?))    \$ larder plan \S+ (.*)\n"
                                     r"((?:    .*\n|\n(?=    ))+)", page).groups()
    result = run([LARDER, "plan", "-", *words.split()], input=textwrap.dedent(table))
    assert (result.stdout, result.stderr) == (textwrap.dedent(output), "")


def test_a_whole_dataset_beats_part_of_a_busier_one_when_bandwidth_is_short():
    table = HEADER + "a,large,1000,2000\nb,small,100,100\n"
    assert shares(table, 100, 10) == ([0, 100], [10, 0], [10, 100])
    assert shares(table, 100, 1800) == ([100, 0], [1800, 0], [2000, 0])


def test_jobs_on_one_dataset_share_its_cache():
    table = HEADER + "a,alone,100,30\nb,shared,100,20\nc,shared,,20\n"
    assert shares(table, 100, 10) == ([0, 100], [10, 0, 0], [10, 20, 20])


def test_two_spellings_of_a_dataset_get_a_warning():
    result = plan(HEADER + "a,/data/coco,1G,1M\nb,/data/COCO/,1G,1M\nc,/data/coco2,1G,1M\n", 0, 1)
    (warning,) = result.stderr.splitlines()
    assert "'/data/coco' and '/data/COCO/' count as two datasets" in warning


def test_fair_starves_nobody_and_without_bandwidth_runs_what_it_can():
    table = HEADER + "a,large,1000,2000\nb,small,100,100\n"
    assert shares(table, 100, 950, "--fair") == ([100, 0], [900, 50], [1000, 50])
    assert shares(table, 100, 0, "--fair") == ([0, 100], [0, 0], [0, 100])


def test_a_job_without_bandwidth_is_given_no_rate_of_0():
    output = plan(HEADER + "a,x,1G,9M\nb,y,1T,1M\n", "1G", 0).stdout
    assert "--max-rate" not in output
    assert re.search(r"^a .* 100% .*never misses\)\nb .* 0% .*must wait", output, re.M)


def splits(total, parts):
    return (split for split in itertools.product(range(total + 1), repeat=parts)
            if sum(split) == total)


@pytest.mark.parametrize("seed", range(20))
def test_no_split_on_a_grid_beats_the_plan(seed):
    """This assumes nothing about what a best plan looks like."""
    chance, unit = random.Random(seed), 10**9
    sizes = [chance.randint(1, 8) for _ in range(3)]
    jobs = [(dataset, chance.randint(1, 9)) for dataset in (0, 1, 2, chance.randrange(3))]
    capacity, bandwidth = chance.randint(0, 9), chance.randint(1, 6)
    table = HEADER + "".join(f"j{n},d{dataset},{sizes[dataset]}GB,{demand}GB\n"
                             for n, (dataset, demand) in enumerate(jobs))

    def speeds(caches, rates):
        return [demand if caches[at] >= sizes[at] else
                min(demand, rate / (1 - caches[at] / sizes[at]))
                for (at, demand), rate in zip(jobs, rates)]

    def lowest(throughputs):
        return min(speed / demand for speed, (_, demand) in zip(throughputs, jobs))

    grid = list(itertools.starmap(speeds, itertools.product(splits(capacity, 3),
                                                            splits(bandwidth, 4))))
    for merit, flags in (sum, []), (lowest, ["--fair"]):
        found = shares(table, capacity * unit, bandwidth * unit, *flags)
        assert sum(found[0]) <= capacity * unit and sum(found[1]) <= bandwidth * unit
        caches, rates, throughputs = ([value / unit for value in values] for values in found)
        assert throughputs == pytest.approx(speeds(caches, rates))
        assert merit(throughputs) >= max(map(merit, grid)) - 1e-6


def test_a_search_that_is_cut_short_says_how_much_it_may_have_missed():
    """Even sizes never fill an odd capacity, which no bound shows."""
    sizes = [2 * size for size in random.Random(0).sample(range(10**8, 10**9), 60)]
    table = HEADER + "".join(f"j{size},d{size},{size},{size}\n" for size in sizes)
    result = plan(table, sum(sizes) // 2 | 1, 0, "--json")

    (missed,) = re.findall(r"60 datasets was cut short.* at most (\d+) B/s", result.stderr)
    total = sum(job["throughput"] for job in json.loads(result.stdout)["jobs"])
    assert total + int(missed) >= sum(sizes) // 2 | 1


@pytest.mark.parametrize("encoding, table", [
    ("utf-8", HEADER + "détr,coco,1500000000,25600000"),
    ("utf-8-sig", "Job,Dataset,Size,Demand,\r\ndétr , coco,1.5 GB,25.6 MB/s,\r\n,,,,\r\n"),
    ("utf-16", "job\tdataset\tsize\tdemand\ndétr\tcoco\t1.5E+09\t25,600,000\n"),
    ("utf-8", "sep=;\nJobs for May;;;\n\njob;dataset;size;demand\ndétr;coco;1,5 GB;25.600.000\n"),
    ("utf-8", 'note,demand (MB/s),Size [GB],dataset,job\n"a,\nb",25.6,1.5,coco,détr\n'),
    ("utf-8", "job,dataset,size,Batch,Sample size,step-seconds\ndétr,coco,1.5GB,64,100 kB,250 ms"),
    ("utf-8", "job,dataset,size,demand,batch,sample_size,step_seconds\n"
              "détr,coco,1.5GB,,64.0,100000,0.250\n"),
    ("utf-8", HEADER + "# none yet\nsize,demand,job,dataset\n1.5GB,204.8 Mbit/s,détr,coco\n"),
])
def test_it_reads_a_table_as_spreadsheets_save_it(tmp_path, encoding, table):
    (tmp_path / "jobs.csv").write_bytes(table.encode(encoding))
    result = run([LARDER, "plan", "jobs.csv", "--capacity=1T", "--bandwidth=0", "--json"],
                 cwd=tmp_path)
    assert json.loads(result.stdout) == AS_READ


@pytest.mark.parametrize("table, complaint", [
    ("", "line 1: expected a header"),
    ("a,b,1G,1M\n", "line 1: expected a header"),
    (HEADER, "line 2: no job follows"),
    ("job,size,demand\n", "line 1: the header has no column called 'dataset'"),
    ("job,dataset,size,batch\n", "line 1: the header has no column called 'demand', nor"),
    ("job,dataset,size,demand,size\n", "line 1: the header has two columns called 'size'"),
    ("job,dataset,size (files),demand\n", "line 1: the column 'size' has the unknown unit 'files'"),
    (HEADER + ",b,1G,1M\n", "line 2: the job is empty"),
    (HEADER + "a,b,,1M\n", "line 2: the size is empty"),
    (HEADER + "a,b,1G\n", "line 2: it has no demand"),
    (HEADER + "a,b,1,5G,1M\n", "line 2: it has 5 fields, but the header has 4"),
    (HEADER + 'a,"b,1G,1M\n', "line 2: its quote is not closed"),
    (HEADER + "a,b,0,1M\n", "line 2: the size '0' must be more than 0"),
    (HEADER + "a,b,1G,0.2\n", "line 2: the demand '0.2' is less than a byte"),
    (HEADER + "a,b,1G,100 Mb/s\n", "line 2: the demand '100 Mb/s' has an unknown unit"),
    ("job;dataset;size;demand\na;b;1.250 GB;1M\n", "line 2: the size '1.250 GB' is ambiguous"),
    (HEADER + "a,b,1G,1M\n\na,c,1G,1M\n", "line 4: the job 'a' appears twice"),
    (HEADER + "a,b,1K,1M\nc,b,1KB,1M\n", "line 3: the dataset 'b' has 1000 bytes here, and 1024"),
    ("job,dataset,size,batch,sample_size,step_seconds\na,b,1G,1.5,1K,1\n",
     "line 2: the batch '1.5' is not a whole number"),
    ("job,dataset,size,batch,sample_size,step_seconds\na,b,1G,1e9,1T,1e-9\n",
     "line 2: its demand of 1.09951e+30 bytes a second is out of range"),
    pytest.param(HEADER + "".join(f"{n},b,1G,1M\n" for n in range(10_001)),
                 "line 10002: a plan is for at most 10000 jobs", id="too many"),
])
def test_a_bad_table_is_refused_with_its_line_and_the_cause(tmp_path, table, complaint):
    (tmp_path / "jobs.csv").write_text(table)
    result = run([LARDER, "plan", "jobs.csv", "--capacity=1G", "--bandwidth=1M"], cwd=tmp_path,
                 status=1)
    assert result.stdout == ""
    assert result.stderr.startswith(f"larder: cannot read 'jobs.csv': {complaint}")


@pytest.mark.parametrize("words, status, complaint", [
    ("jobs.csv --capacity=1G", 2, "missing --bandwidth"),
    ("jobs.csv --bandwidth=1G", 2, "missing --capacity"),
    ("jobs.csv --capacity=-1 --bandwidth=1G", 2, "bad value '-1' for --capacity: it is negative"),
    ("jobs.csv --capacity=1G --bandwidth=1G", 1, "cannot read 'jobs.csv': No such file"),
    (". --capacity=1G --bandwidth=1G", 1, "Is a directory"),
])
def test_a_bad_command_line_is_refused(tmp_path, words, status, complaint):
    assert complaint in run([LARDER, "plan", *words.split()], cwd=tmp_path, status=status).stderr


def test_names_cannot_act_on_a_terminal():
    table = HEADER + '"a\033[2J\nb",\udcff,1G,1M\n'
    assert re.search(r"^\\xff .*^a\\x1b\[2J\\x0ab ", plan(table, 0, 1).stdout, re.M | re.S)
    result = json.loads(plan(table, 0, 1, "--json").stdout)
    assert (result["jobs"][0]["job"], result["datasets"][0]["dataset"]) == ("a\033[2J\nb", "\ufffd")


@pytest.mark.parametrize("table, words", [
    ("job,dataset,size,demand,files (millions)\na,x,1T,1M,100\n", "unknown unit 'millions'"),
    ("job,dataset,size,batch (k),sample_size,step_seconds\na,x,1T,4,1K,1\n", "unknown unit 'k'"),
    (HEADER + 'a,x,"1,250 TB",1M\nb,y,"2,5 TB",1M\n', "line 3: the size '2,5 TB' uses a comma"),
    (HEADER + 'a,x,"2,5 TB",1M\nb,y,"1,250 TB",1M\n', "differently from an earlier number")])
def test_a_number_that_could_be_a_thousand_times_off_is_refused(table, words):
    assert words in plan(table, "1G", "1M", status=1).stderr


def test_a_job_that_hardly_misses_is_not_held_to_a_trickle():
    assert "--max-rate 100M" in plan(HEADER + "a,x,100.0001GB,200MB/s\n", "100GB", "100M").stdout
