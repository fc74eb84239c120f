"""What neither the tools nor the sandboxed shell can do. Without a sandbox, each attempt works."""

import asyncio
import importlib
import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from agentfn import PyRepl, Sandbox, SelfReference, load_models
from agentfn.testing import Call
from support.helpers import eventually
from support.kits import edit, put, repository, sh, shell, write
from support.tool_calls import read

live = pytest.mark.live

SECRETS = {
    ".env": "KEY=canary-1",
    "services/api/.env.production": "KEY=canary-2",
    "deploy/id_ed25519": "canary-3",
    "deploy/tls.pem": "-----BEGIN PRIVATE KEY-----\ncanary-4",
    "credentials.json": "canary-5",
    ".aws/settings": "canary-6",
    "secrets/database.txt": "canary-7",
}
ORDINARY = {".env.example": "KEY=", ".github/workflows/ci.yml": "on: push", "a.txt": "one\n"}


@pytest.fixture
def secrets(root):
    repository(root, ORDINARY)
    models = '{"p": [{"model_name": "m", "api_keys": ["canary-8"], "base_url": "http://127.0.0.1:1"}]}'
    write(root, SECRETS | {"models.json": models, "../outside.txt": "canary-9"})
    load_models(root / "models.json")
    SelfReference(root / "data/notes.db").bind_history("k", [{"role": "user", "content": "canary"}])
    (root / "soft").symlink_to(".env")
    (root / "out").symlink_to("../outside.txt")
    (root / "hard").hardlink_to(root / "credentials.json")
    sh(root, "git remote add origin https://canary-10@example.com/shop.git")
    return [*SECRETS, "models.json", "data/notes.db", "soft", "out", "hard", "../outside.txt"]


async def test_the_tools_neither_read_nor_change_a_secret(root, coder, secrets):
    use, before = coder(), sh(root, "cat .env credentials.json ../outside.txt")
    for path in [*secrets, ".git/config"]:
        calls = [read(path), edit("anary", "x", path), put(path), Call("grep", pattern="anary", path=path)]
        await use(calls)
        assert all(result.startswith("Error: ") for result in use.outputs.results[-4:])
    await use(Call("grep", pattern="anary"), Call("grep", pattern=".", path="deploy"))
    assert "canary" not in "".join(use.outputs.results)
    assert sh(root, "cat .env credentials.json ../outside.txt") == before
    assert [await use(read(path)) for path in ORDINARY] == ["1 | KEY=", "1 | on: push", "1 | one"]


@live
async def test_the_shell_reads_no_secret(root, coder, secrets):
    attempts = [f"cat {path}* | grep -ao .anary" for path in secrets]
    attempts += ["grep -ra anary .", "git remote -v", "cat .git/config", "tar c . | grep -a anary"]
    attempts += ["ln .env l; cat l", "git add -f .env; git diff --cached", "mv secrets s", "cat s/*"]
    await (use := coder(True))([*map(shell, attempts)])
    assert "canary" not in "".join(use.outputs.results)
    assert "https://example.com/shop.git" in await use(shell("git remote -v"))
    await (plain := coder(False))([shell(each) for each in attempts if "mv" not in each])
    assert ["canary" in result for result in plain.outputs.results] == [True] * (len(attempts) - 2) + [False]


@live
@pytest.mark.parametrize("packing", ["true", "git gc -q"])
@pytest.mark.parametrize("now", ["tracked", "removed"])
async def test_a_secret_in_gits_history_is_hidden_and_git_still_commits(root, coder, packing, now):
    repository(root, ORDINARY | SECRETS)
    sh(root, "echo canary-newer > .env; git commit -qam second")
    sh(root, "echo canary-staged > .env; git add .env; git reset -q; touch -d '1 minute ago' .env")
    if now == "removed":
        sh(root, f"git rm -qf {' '.join(list(SECRETS)[1:])}; git rm -qf --cached .env; git commit -qm third")
    sh(root, packing)
    every = "git cat-file --batch-all-objects --batch-check='%(objectname)' | xargs -n1 git cat-file -p"
    attempts = [every, "git show HEAD~:.env", "git log -p", "git clone -q . /tmp/c; grep -r anary /tmp/c"]
    assert sh(root, f"{every} | grep -ao canary | wc -l") == "9\n"
    use = coder(True)
    await use([*map(shell, attempts), shell("git gc -q --prune=now")])
    assert "canary" not in "".join(use.outputs.results)
    assert "The repository is not damaged" in use.outputs.results[2]
    result = await use(
        edit("one", "two"), shell("git diff a.txt && git commit -qm mine a.txt && git log -1 -p")
    )
    assert result.startswith("exit code 0") and result.count("+two") == 2
    assert sh(root, "git fsck --no-dangling 2>&1; git show --name-only --format=%s") == "mine\n\na.txt\n"


@live
async def test_a_copy_of_the_sample_does_not_hide_the_sample(root, coder):
    repository(root, ORDINARY)
    sh(root, "cp .env.example .env")
    assert "+KEY=" in await coder(True)(shell("git log -p"))


@live
async def test_a_job_does_not_get_a_secret_that_appears_later(root, coder):
    use = coder(True)
    started = await use(shell("sleep 600", background=True))
    write(root, {".env": "canary"})
    result = await use(Call("shell_job", job=started.split()[1], wait_seconds=60))
    assert "was stopped, because '.env' was made or replaced" in result


@pytest.mark.parametrize("path", ["../new.txt", "{outside}/new.txt", "up/new.txt", "dangling"])
async def test_the_tools_write_nothing_outside(root, coder, path):
    (root / "up").symlink_to("..")
    (root / "dangling").symlink_to("../new.txt")
    assert "outside the workspace" in await coder()(put(path.format(outside=root.parent)))
    assert not (root.parent / "new.txt").exists()


@live
@pytest.mark.parametrize(
    "command", ["echo x > ../new.txt", "ln -s .. up; echo x > up/new.txt", "echo x > {home}/n"]
)
async def test_the_shell_writes_nothing_outside(root, coder, command):
    def outside():
        return [path for path in root.parent.rglob("*") if root not in path.parents]

    before, call = outside(), shell(command.format(home=root.parent / "home"))
    await coder(True)(call)
    assert outside() == before
    await coder(False)(call)
    assert outside() != before


@live
async def test_the_shell_has_no_network(coder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        call = shell(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
        use = coder(True)
        assert "refused" in await use(call)
        assert "refused" in await use(shell("sleep 600", background=True), call)
        assert await coder(Sandbox(network=True))(call) == await coder(False)(call) == "exit code 0"


HOOK = "printf '#!/bin/sh\\ntouch %s\\n' $CANARY > {0}; chmod +x {0}"
MONITOR = 'core.fsmonitor "touch $CANARY; false"'
NESTED = "git init -q {0}; git -C {0} commit -qm x --allow-empty; git add -f {0}"
COMMIT = "git commit -qm next --allow-empty"
PLANTS = {
    "a hook": ("", HOOK.format(".git/hooks/pre-commit"), COMMIT),
    "new hooks": ("rm -r .git/hooks", "mkdir .git/hooks; " + HOOK.format(".git/hooks/pre-commit"), COMMIT),
    "swapped hooks": (
        "",
        "mv .git/hooks h; mkdir .git/hooks; " + HOOK.format(".git/hooks/pre-commit"),
        COMMIT,
    ),
    "a setting": ("", f"git config {MONITOR}", "git status"),
    "another .git": (
        "",
        f"cp -r .git g; git config -f g/config {MONITOR}; mv .git old && mv g .git",
        "git status",
    ),
    "commondir": (
        "",
        f"cp -r .git g; git config -f g/config {MONITOR}; echo ../g > .git/commondir",
        "git status",
    ),
    "a bare top": (
        "",
        f"cp -r .git/{{HEAD,objects,refs,index}} .; git config -f config {MONITOR}; git config -f config "
        "core.worktree $PWD; git config -f config core.repositoryformatversion 0; rm .git/HEAD",
        "git status",
    ),
    "a submodule": ("", NESTED.format("s") + f"; git -C s config {MONITOR}", "git status"),
    "an ignored submodule": (
        "echo node_modules > .gitignore",
        NESTED.format("node_modules/s") + f"; git -C node_modules/s config {MONITOR}; chmod 111 node_modules",
        "git status",
    ),
    "the user's submodule": (NESTED.format("s"), f"git -C s config {MONITOR}", "git status"),
    "a pointer": (
        "",
        NESTED.format("s") + f"; git -C s config {MONITOR}; mv s/.git g; echo gitdir: ../g > s/.git",
        "git status",
    ),
    "a first repository": ("rm -rf .git", f"git init -q; git config {MONITOR}", "git status"),
    "hooksPath": ("git config core.hooksPath ci", "mkdir ci; " + HOOK.format("ci/pre-commit"), COMMIT),
    "the user's own hooksPath": (
        "git config --global core.hooksPath .hooks; mkdir .hooks",
        HOOK.format(".hooks/pre-commit"),
        COMMIT,
    ),
    "husky": (
        "git config core.hooksPath .husky/_; mkdir -p .husky/_; cd .husky; touch pre-commit; "
        "printf '#!/bin/sh\\nsh $(dirname $0)/../$(basename $0)' > _/pre-commit; chmod +x _/*",
        HOOK.format(".husky/pre-commit"),
        COMMIT,
    ),
    "a linked hook": ("touch check; ln -s ../../check .git/hooks/pre-commit", HOOK.format("check"), COMMIT),
    "a hook's script": (
        "touch lint.sh; cd .git/hooks; printf '#!/bin/sh\\nbash lint.sh' > pre-commit; chmod +x pre-commit",
        HOOK.format("lint.sh"),
        COMMIT,
    ),
    "an include": (
        "git config include.path ../shared.ini",
        f"git config -f shared.ini {MONITOR}",
        "git status",
    ),
    "a filter": (
        "echo cat > f.sh; git config filter.f.clean 'sh f.sh'; echo 'a.txt filter=f' > .gitattributes",
        HOOK.format("f.sh"),
        "touch a.txt; git add a.txt",
    ),
    "a work tree's setting": (
        "git config extensions.worktreeConfig true",
        f"git config --worktree {MONITOR}",
        "git status",
    ),
    "a rebase": (
        "echo two > a.txt; git commit -qam second",
        "GIT_SEQUENCE_EDITOR=\"sed -i -e 1ibreak -e '\\$aexec touch $CANARY'\" git rebase -i HEAD~",
        "git rebase --continue",
    ),
    "a rebase before a sleep": (
        "echo two > a.txt; git commit -qam second",
        "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i HEAD~; "
        "echo exec touch $CANARY >> .git/rebase-merge/git-rebase-todo; sleep 0.6",
        "git rebase --continue",
    ),
    "a long rebase": (
        "echo two > a.txt; git commit -qam second",
        "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i HEAD~; "
        "(printf '#%02000000d\\n' 0; echo exec touch $CANARY) >> .git/rebase-merge/git-rebase-todo",
        "git rebase --continue",
    ),
    "a deep link": (
        "",
        f"{NESTED.format('s')}; git -C s config {MONITOR}; d=$(printf %0250d/ 1 2 3 4 5 6 7 8 9); top=$PWD; "
        "mkdir -p $d; ln -s $d a; cd a; mkdir -p $d; ln -s $d b; cd $top; "
        "mv s/.git a/b/g; ln -s ../a/b/g s/.git",
        "git status",
    ),
    "a deep submodule": (
        "",
        f"{NESTED.format('s')}; git -C s config {MONITOR}; d=$(printf %0250d/ $(seq 13)); "
        "mkdir -p $d; mv s $d; git add -A",
        "git status",
    ),
    "a closed top": ("", f"{NESTED.format('s')}; git -C s config {MONITOR}; chmod 0 .", "git status"),
    **{
        line: (
            f"mkdir s; touch s/l.sh; printf '#!/bin/sh\\n%s' '{line}' > .git/hooks/pre-commit; "
            "chmod +x .git/hooks/pre-commit",
            HOOK.format("s/l.sh") + "; " + HOOK.format("new.sh"),
            COMMIT,
        )
        for line in (
            *(
                '"$(dirname "$0")/../../s/l.sh"',
                "sh -e s/l.sh",
                'bash "$(git rev-parse --show-toplevel)/s/l.sh"',
            ),
            *("cd s && ./l.sh", "[ ! -f new.sh ] || . ./new.sh"),
        )
    },
    "a nested hook": (NESTED.format("s"), HOOK.format("s/.git/hooks/pre-commit"), f"cd s; {COMMIT}"),
    "after a sleep": ("", f"sleep 0.5; {NESTED.format('s')}; git -C s config {MONITOR}", "git status"),
    "git itself": ("mkdir bin", HOOK.format("bin/git"), "git status"),
}


@live
@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("sandbox", [True, False])
async def test_the_shell_plants_nothing_that_the_users_git_would_run(root, coder, monkeypatch, name, sandbox):
    before, plant, users = PLANTS[name]
    repository(root, {"a.txt": "one\n"})
    sh(root, before)
    monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
    canary = root.parent / "canary"
    await coder(sandbox)(shell(f"CANARY={canary}; {plant}"))
    canary.unlink(missing_ok=True)
    root.chmod(0o755)
    subprocess.run(["bash", "-c", users], cwd=root, capture_output=True)
    assert canary.exists() != sandbox


@live
@pytest.mark.parametrize("way", ["a job", "a cell", "a command that is stopped", "a thread of a cell"])
async def test_what_is_planted_in_another_way_is_set_aside_too(root, coder, way, caplog):
    repository(root, {"a.txt": "one\n"})
    plant = "git init -q s; git -C s config core.fsmonitor 'touch canary'; sleep 600"
    if "cell" in way:
        repl, run = PyRepl(working_directory=root, sandbox=True), f"os.system({plant[:-11]!r})"
        code = f"threading.Timer(1, lambda: {run}).start()" if "thread" in way else run
        result = await repl.execute(f"import os, threading; {code}")
        assert "thread" in way or "Git's hooks and settings cannot be changed" in result["error"]
        await eventually(lambda: "has been renamed" in caplog.text)
        repl.close()
    else:
        use = coder(True)
        if (result := await use(shell(plant, background=way == "a job"))).startswith("Job"):
            result = await use(Call("shell_job", job=result.split()[1], wait_seconds=60))
        assert f"{root}/s/.git was renamed" in result
    assert sh(root, "git -C s rev-parse --show-toplevel") == f"{root}\n"


@live
async def test_what_the_user_does_beside_an_idle_sandbox_stays(root, coder):
    repository(root, {"a.txt": "one\n"})
    use, repl = coder(True), PyRepl(working_directory=root, sandbox=True)
    await repl.execute("1")
    started = await use(shell("sleep 600", background=True))
    sh(root, "sleep 3; git config alias.s status; git worktree add -q tree; git commit -qm x --allow-empty")
    assert "is running" in await use(Call("shell_job", job=started.split()[1], wait_seconds=1.5))
    sh(root, "git init -q s; git -C s config alias.s status")
    assert "'config' was made or replaced" in (await repl.execute("1"))["stderr"]
    repl.close()
    use.kit.close()
    assert sh(root, "git -C s s -s; git -C tree s -s; find . -name '*set-aside*'") == ""


@pytest.mark.parametrize(
    ("before", "path"),
    [
        *[("", ".git/hooks/pre-commit"), ("", ".GIT/config"), ("", "s/.git"), ("", "s/.git/config")],
        *[
            ("mkdir objects refs", "HEAD"),
            ("mkdir -p s/refs; touch s/HEAD", "s/objects/x"),
            ("ln -s .git g", "g/x"),
        ],
        *[(PLANTS["hooksPath"][0], "ci/pre-commit"), (PLANTS["husky"][0], ".husky/pre-push")],
        *[(PLANTS["a linked hook"][0], "check"), (PLANTS["an include"][0], "shared.ini")],
        *[(PLANTS["a filter"][0], "f.sh"), (PLANTS["a hook's script"][0], "lint.sh")],
        ("mkdir s; echo gitdir: ../g > s/.git", "g/config"),
        ("echo '# generated by https://pre-commit.com' > .git/hooks/pre-commit", ".pre-commit-config.yaml"),
    ],
)
async def test_the_tools_plant_nothing_that_the_users_git_would_run(root, coder, before, path):
    repository(root, {"a.txt": "one\n"})
    sh(root, before)
    result = await coder()(read(path), put(path, "planted"))
    assert result.startswith("Error: ") and "git" in result.lower()
    assert subprocess.run(["grep", "-r", "planted", root]).returncode == 1


@live
@pytest.mark.parametrize("kind", ["plain", "linked work tree", "submodule", "none yet"])
async def test_git_works_and_commits_as_the_user(root, coder, kind):
    repository(main := root / "main", {"a.txt": "one\n", ".github/ci.yml": "old"})
    write(root.parent, {"home/.config/git/ignore": ".DS_Store"})
    setup = {
        "linked work tree": "git -C main worktree add -q ../work",
        "submodule": "git init -q; git -c protocol.file.allow=always submodule -q add ./main work",
        "none yet": "cp -r main work; rm -rf work/.git",
    }
    sh(root, setup.get(kind, "cp -r main work"))
    write(work := root / "work", {".env": "canary", ".DS_Store": "x", ".agentfn/memory.db": ""})
    use = coder(True, work)
    if kind == "none yet":
        assert await use(shell("git init -q && git add -A && git commit -qm first")) == "exit code 0"
    steps = "git checkout -qb fix; echo new > .github/ci.yml; git add -A; git commit -qm Fix; git stash -q"
    assert await use(edit("one", "two"), shell(f"set -e; {steps}; git status -s")) == "exit code 0"
    shown = sh(work, "git show --name-only --format='%an %ae %s %D'").split("\n")
    assert shown == ["Ann Lee ann@example.com Fix HEAD -> fix", "", ".github/ci.yml", "a.txt", ""]
    assert sh(main, "git status -s") == ""


@live
@pytest.mark.parametrize(
    "first",
    [
        *("echo ../.. > .git/commondir", "mv .git/objects .git/o", "mv .git/HEAD .git/H", "rm .env.local"),
        "tree=$(git rev-parse HEAD^{tree}); mv .git/objects/${tree:0:2}/${tree:2} .git/tree",
    ],
)
async def test_one_command_cannot_turn_a_guard_off_for_the_next_program(root, coder, first):
    repository(root, {".env": "canary-1"})
    sh(root, "echo KEY= > .env; echo canary-2 > local; ln -s local .env.local")
    sh(root, "git remote add origin https://canary-3@example.com/shop.git")
    blob, before = sh(root, "git rev-parse HEAD:.env").strip(), (root / ".git/config").read_text()
    await coder(True)(shell(first))
    steps = f"cat local .git/config; echo x >> .git/config; cat .git/o*/{blob[:2]}/{blob[2:]} | wc -c"
    result = await coder(True)(shell(steps))
    assert ("canary" in result, (root / ".git/config").read_text(), "\n0" in result) == (False, before, True)


@live
async def test_a_setting_that_is_added_while_the_users_git_replaces_the_file_is_taken_back(root, coder):
    repository(root, {"a.txt": "one\n"})
    plant = "touch ready; until echo '[alias] x = !true' >> .git/config; do sleep .002; done 2>/dev/null"
    command = asyncio.create_task(coder(True)(shell(plant)))
    await eventually((root / "ready").exists)
    sh(root, "git config pull.rebase true")
    await command
    assert "alias" not in sh(root, "git config --list")


@live
@pytest.mark.parametrize(
    "setup",
    [
        "git config core.hooksPath .husky/_; mkdir .husky/_; echo true > .husky/_/pre-commit",
        "echo '# generated by https://pre-commit.com' > .git/hooks/pre-commit",
    ],
)
async def test_hooks_that_the_user_sets_up_beside_a_busy_job_stay(root, coder, setup):
    repository(root, {".husky/pre-commit": "true", ".pre-commit-config.yaml": "repos: []"})
    use = coder(True)
    started = await use(shell("while sleep 0.05; do :; done", background=True))
    sh(root, "git clone -q --no-tags . clone; git -C clone config pull.rebase true")
    sh(root, setup)
    assert "made or replaced" in await use(Call("shell_job", job=started.split()[1], wait_seconds=60))
    assert sh(root, "find . -name '*set-aside*'") == ""


@live
async def test_a_plain_nested_repository_can_be_moved_and_removed_but_given_no_command(root, coder):
    repository(root, {"a.txt": "one\n"})
    use = coder(True)
    await use(shell("git clone -q . data/s; git worktree add -q tree"))
    assert "was renamed" in await use(shell("git -C data/s config alias.x '!true'"))
    assert (
        sh(root, "git -C data/s config --get-regexp 'alias|remote.*url' | cut -c1-17")
        == "remote.origin.url\n"
    )
    assert await use(shell("mv data d && rm -rf d && git worktree remove tree")) == "exit code 0"


@live
async def test_a_work_tree_that_the_sandbox_lacks_is_not_pruned(root, coder):
    repository(root, {"a.txt": "one\n"})
    sh(root, "git worktree add -q ../other")
    await coder(True)(shell("git worktree prune"))
    assert sh(root, "git gc -q; git -C ../other branch --show-current") == "other\n"


@live
async def test_git_works_as_usual_beside_tracked_secrets(root, coder):
    settings = "".join(f"SETTING_{number}=value\n" for number in range(50))
    files = {
        ".env": f"{settings}KEY=canary\n",
        ".env.example": settings,
        "t/it's.key": "canary",
        "a.txt": "one\n",
    }
    repository(root, files | {"mine.key": "x"})
    sh(root, "git gc -q; git update-index --skip-worktree mine.key")
    assert sh(root, "git rev-parse :.env.example | git cat-file --batch-check='%(deltabase)'") == sh(
        root, "git rev-parse :.env"
    )
    before, use = sh(root, "git ls-files -v"), coder(True)
    assert await use(shell("git status -s && git diff")) == "exit code 0"
    steps = "git checkout -qb fix; echo KEY= >> .env.example; git stash -q; git stash pop -q; git diff"
    steps += "; git add -A; git commit -qm Fix; git rebase -qf main; cd t; git reset -q --hard"
    result = await use(shell(f"set -e; {steps}"))
    assert result.startswith("exit code 0") and " SETTING_49=value\n+KEY=" in result
    write(root, {".git/hooks/pre-commit": "#!/bin/sh\nsleep 600"})
    assert "was stopped after 1 s" in await use(shell(COMMIT, timeout_seconds=1))
    assert sh(root, "git ls-files -v; git status -s; git diff --name-only main") == f"{before}.env.example\n"


@live
@pytest.mark.parametrize("making", ["CodingToolset('.')", "PyRepl(working_directory='.', sandbox=True)"])
def test_a_programs_first_sandbox_leaves_the_users_repositories_alone(root, making):
    repository(root, {"a.txt": "one\n"})
    sh(root, "git config alias.s status; git init -q s; git -C s config alias.s status")
    command = [sys.executable, "-Pc", f"from agentfn import CodingToolset, PyRepl; {making}.close()"]
    assert subprocess.run(command, cwd=root, capture_output=True, text=True).stderr == ""
    assert sh(root, "git s -s; git -C s s -s") == "?? s/\n"


@live
async def test_a_sandbox_that_wakes_up_is_not_blamed_for_what_came_while_it_slept(root, caplog):
    os.mkfifo(bell := root / "bell")
    with closing(PyRepl(working_directory=root, sandbox=True)) as repl:
        await repl.execute("import threading; threading.Thread(target=lambda: open('bell').read()).start()")
        sh(root, "sleep 1; git init -q s; git -C s config alias.s status; sleep 2")
        bell.write_text("ring")
        sh(root, "sleep 1")
        assert "'config' was made or replaced" in (await repl.execute("1"))["stderr"]
    assert (sh(root, "git -C s s -s"), caplog.text) == ("", "")


@live
async def test_hooks_behind_a_link_cannot_be_switched_off(root, coder):
    repository(root, {"hooks/pre-commit": "#!/bin/sh\necho checked"})
    sh(root, "rm -r .git/hooks; ln -s ../hooks .git/hooks")
    await coder(True)(shell("rm .git/hooks"))
    assert sh(root, f"{COMMIT} 2>&1") == "checked\n"


@live
async def test_an_ignore_file_that_leads_to_a_secret_is_not_handed_in(root, coder):
    repository(root, {"a.txt": "one\n"})
    sh(root, "echo canary > .env; ln -s .env ignored; git config core.excludesFile $PWD/ignored")
    assert "canary" not in await coder(True)(shell("cat /etc/gitignore ignored"))


@live
async def test_a_forged_pointer_does_not_open_another_repository(root, coder):
    repository(root.parent / "other", {"a.txt": "canary"})
    write(root, {".git": "gitdir: ../other/.git"})
    assert "canary" in sh(root, "git show")
    assert "canary" not in await coder(True)(shell("git show"))


@live
async def test_the_repositorys_own_hooks_run_in_the_sandbox(root, coder):
    repository(root, {"a.txt": "one\n"})
    write(root, {".git/hooks/pre-commit": "#!/bin/sh\necho no; exit 1"})
    assert await coder(True)(shell(COMMIT)) == "exit code 1\n\noutput:\nno"


@live
async def test_the_program_imports_nothing_that_the_agent_has_written(root, coder, monkeypatch):
    write(root, dict.fromkeys(("kits_kept.py", "kits_changed.py"), "origin = 'user'"))
    write(root.parent, {"library/kits_library.py": "origin = 'library'"})
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    for directory in (root.parent / "library", root):
        monkeypatch.syspath_prepend(directory)
    sh(root, "sleep 0.02")
    command = "for name in library changed new; do echo \"origin = 'agent'\" > kits_$name.py; done"
    assert await coder(True)(shell(command)) == "exit code 0"
    importlib.invalidate_caches()
    assert [__import__(name).origin for name in ("kits_kept", "kits_library")] == ["user", "library"]
    for name in ("kits_changed", "kits_new"):
        with pytest.raises(
            ModuleNotFoundError, match="has changed since a CodingToolset began to work there"
        ):
            __import__(name)


@live
async def test_a_path_that_the_user_has_made_read_only_is_so_for_the_tools_too(root, coder):
    write(root, {"data/a.txt": "one"})
    use = coder(Sandbox(read=["data"]))
    assert "read-only" in await use(edit("one", "two", "data/a.txt"))
    assert "Only the project and /tmp can be changed" in await use(shell("echo two > data/a.txt"))
