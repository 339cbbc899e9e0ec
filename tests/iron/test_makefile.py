"""The reader of Makefiles, judged by what GNU make says that it would run."""

import os
import random
import shutil
import subprocess

import pytest

from tileviz.iron.sources.make_variables import MakeError
from tileviz.iron.sources.makefile import Makefile
from tileviz.iron.sources.shell import UNKNOWN, Unit, commands, objects_made

needs_make = pytest.mark.skipif(not shutil.which("make"), reason="GNU make is not installed")
ENVIRONMENT = {"FROM_ENV": "outer", "PATH": os.environ["PATH"]}

# A line that starts with > starts with a tab.
MAKEFILES = {
    "flavours": r"""
        late = $(word) $(FROM_ENV)
        early := <$(word)>
        word ?= one # a comment
        word ?= two
        FROM_ENV ?= inner
        late += $(more)
        early += $(more)
        more = a \
               b\#c
        size = 1
        override fixed = kept
        export $(strip $(word))_name = computed
        gone = 1
        undefine gone
        all: ; cc $(late) ${early} $(size) $(fixed) $(one_name) [$(gone)] $$HOME $(origin size)
    """,
    "conditionals": """
        empty =
        ifeq ($(size), 8)
          ifdef empty
            a = 1
          else ifneq "$(FROM_ENV)" 'outer'
            a = 2
          else
        >a = 3
          endif
        else ifndef nothing
          a = 4
        endif
        all:
        ifeq ($(filter 3 4,$(a)),)
        >wrong
        else
        >@cc $(a) \\
        >  -O2

        # a comment
        >-ld $(if $(empty),x,y) $(or $(empty),z) $(and a,b) [$(and ,b)]
        endif
    """,
    "rules": """
        VPATH = none:src
        vpath %.h headers
        FLAGS = -DA
        objects = build/a.o build/b.o
        all: lib.a c.o mm_4x8.o | last
        lib.a: FLAGS += -DLIB
        build/b.o: FLAGS := -DB
        %.o: FLAGS += -DANY
        lib.a: $(objects) build/a.o
        >ar rv $@ $^ / $+ / $(^F)
        $(objects): build/%.o: %.cc k.h
        >cd $(@D) && cc $(FLAGS) -c $< -o ${@F} $* $(<:%=../%) $(word 2,$^)
        %.o: %.missing
        >wrong
        %.o: %.cc
        >cc $(FLAGS) -c $< $(<D)
        mm_%.o: a.cc
        >cc -DDIMS=$* -c $< -o $@
        c.o: k.h
        last:: ; one
    """,
    "templates": """
        here := $(shell dirname $(realpath $(firstword $(MAKEFILE_LIST))))
        include $(here)/src/common.mk
        -include absent.mk
        define rule
        $(1).o: src/$(1).cc
        >cc $(2) $$(LATE) -c $$< -o $$@
        >echo $(3)done
        endef
        all: a.o b.o
        >ld $(here) $(inner) $(wildcard src/*.cc no*) $(shell echo $$(( $(size) * (2 + 1) )))
        $(foreach name,a b,$(eval $(call rule,$(name),-DNAME=$(name))))
        LATE = $(shell expr $(size) / 3)
    """,
    "built in": """
        VPATH = src
        CXX = clang++
        CXXFLAGS = -DN=$(size)
        all: a.o
    """,
}


def write(folder, text):
    lines = (line.removeprefix(" " * 8) for line in text.split("\n"))
    path = folder / "Makefile"
    path.write_text("\n".join(f"\t{line[1:]}" if line[:1] == ">" else line for line in lines))
    return path


def assert_agrees_with_make(path):
    overrides = {"size": "8", "fixed": "lost"}
    command = ["make", "-n", "-B", "all", *map("=".join, overrides.items())]
    printed = subprocess.check_output(command, cwd=path.parent, env=ENVIRONMENT, text=True)
    ours = Makefile(path, overrides, ENVIRONMENT).commands("all")
    assert [c.split() for c in "\n".join(ours).splitlines()] == [
        line.split() for line in printed.splitlines()
    ]


@needs_make
@pytest.mark.parametrize("name", MAKEFILES)
def test_the_commands_are_those_of_make(tmp_path, name):
    for file in ("src/a.cc", "src/b.cc", "src/c.cc", "headers/k.h", "src/common.mk"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("inner := $(notdir $(lastword $(MAKEFILE_LIST)))\n")
    assert_agrees_with_make(write(tmp_path, MAKEFILES[name]))


CALLS = (
    *("subst a,b.c,{}", "patsubst %.cc,o/%.o,{}", "strip {}", "findstring a,{}", "sort {}"),
    *("filter %.o a,{}", "filter-out %.o a,{}", "word 2,{}", "wordlist 2,3,{}", "words {}"),
    *("firstword {}", "lastword {}", "dir {}", "notdir {}", "suffix {}", "basename {}"),
    *("addprefix p/,{}", "addsuffix .o,{}", "join {},{}", "if {},{},{}", "or {},{}"),
    *("foreach w,{},$w.$(w:.cc=.h)", "call swap,{},{}"),
)


@needs_make
def test_random_calls_of_functions_agree_with_make(tmp_path):
    rng = random.Random(1)

    def expression(depth):
        if not depth:
            return " ".join(rng.sample(["a", "b.cc", "x/a.o", "x.y/z", "a.b.cc"], rng.randrange(4)))
        call = rng.choice(CALLS)
        return f"$({call.format(*(expression(depth - 1) for _ in range(3)))})"

    recipe = "".join(f"\n>echo {expression(1 + at % 2)}" for at in range(400))
    assert_agrees_with_make(write(tmp_path, f"swap = $2 $(1)\nall:{recipe}"))


def doubling(operator):
    lines = [f"v{at + 1} {operator} $(v{at}) $(v{at})" for at in range(50)]
    return "\n".join(["v0 = x", *lines, "all: ; $(v50)"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = $(b)\nb = $(a)\nall: ; $(a)", "refers to itself"),
        ("include Makefile", "refers to itself"),
        ("f = $(eval $(value g))\ng = $(call f)\n$(f)", "refers to itself"),
        (doubling("="), "too much"),
        (doubling(":="), "too much"),
        ("a := aaaa\n" + "a := $(subst a,$(a),$(a))\n" * 9, "too much"),
        ("a = $(b\nall: ; $(a)", "never closed"),
        ("ifdef a", "no endif"),
        ("all: ; $(word x,a)", "wrong arguments"),
    ],
    ids=range(9),
)
def test_a_makefile_that_cannot_be_read_is_refused(tmp_path, text, words):
    with pytest.raises(MakeError, match=words):
        Makefile(write(tmp_path, text), {}, {}).commands("all")


def test_no_command_is_run_and_what_depends_on_one_is_unknown(tmp_path):
    text = """
        a := $(shell touch ran)
        b != touch ran
        $(file >ran,text)
        ifeq ($(a),x)
        c = -DC
        else
        c =
        endif
        all: ; +touch ran $(a) $(b) $(c)
    """
    (line,) = Makefile(write(tmp_path, text), {}, {}).commands("all")
    assert [UNKNOWN in word for word in line.split()] == [False, False, True, True, True]
    assert not (tmp_path / "ran").exists()


def test_an_object_is_followed_through_the_tools_that_change_it(tmp_path):
    script = """
        dims=4x8; m=${dims%%x*}  # it's a comment
        cd build && clang++ -O2 -D M=$m "-DN=${dims#*x}" -c ../a.cc -o a.o 2>&1 | tee log
        xchesscc_wrapper aie2 -c ../b.cc
        llvm-objcopy --redefine-sym f=g a.o
        cp a.o c.o; ar rvs all.a c.o b.o
    """
    assert objects_made(commands(script, tmp_path))[tmp_path / "build/all.a"] == (
        Unit(tmp_path / "a.cc", ("-DM=4", "-DN=8"), (("f", "g"),)),
        Unit(tmp_path / "b.cc"),
    )
