import subprocess
import sys


def printed(program, folder):
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-2:]


def test_a_command_leaves_out_what_it_does_not_use_and_can_still_import_it(tmp_path):
    (tmp_path / "a.txt").write_text("a b c\n" * 50)
    program = (
        "import sys, raywe.cli\n"
        "sys.argv[1:] = ['embed', 'a.txt', '--out', 'a']\n"
        "raywe.cli.main()\n"
        "print({'pandas', 'scipy.linalg', 'torch', 'ray'} & set(sys.modules))\n"
        "import pyarrow, scipy.linalg\n"
        "print(pyarrow.table({'a': ['b']}).to_pandas().a[0], scipy.linalg.det([[2.0]]))"
    )
    assert printed(program, tmp_path) == ["set()", "b 2.0"]


def test_a_users_process_keeps_pandas_in_arrow_and_blas_in_numba(tmp_path):
    (tmp_path / "a.txt").write_text("a b c\n" * 50)
    program = (
        "import raywe\n"
        "raywe.embed('a.txt')\n"
        "import numba, numpy, pandas, pyarrow\n"
        "print(pyarrow.table(pandas.DataFrame({'a': [1.0, numpy.nan]})).to_pydict())\n"
        "print(numba.njit(lambda a: a @ a)(numpy.ones(3)), numba.np.arraymath._HAVE_BLAS)"
    )
    assert printed(program, tmp_path) == ["{'a': [1.0, None]}", "3.0 True"]
