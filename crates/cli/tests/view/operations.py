"""Runs seeded random file operations in the current folder, and prints the result of each.

Usage: operations.py FIRST_SEED SEEDS STEPS
"""

import ctypes, errno, mmap, os, random, stat, sys, zlib

libc = ctypes.CDLL(None, use_errno=True)
NAMES = [b"a", b"b", b"c", b"\xff d"]
OPEN_FLAGS = [os.O_CREAT, os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW]
AT_FDCWD = -100
files = []


def path():
    return b"/".join(random.choices(NAMES, k=random.choice([1, 1, 2, 2, 3])))


def size():
    return random.choice([0, 1, 100, 4095, 4096, 4097, 70_000, 300_000])


def file():
    return random.choice(files) if files else -1


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")


def summary(status):
    is_folder = stat.S_ISDIR(status.st_mode)
    return oct(status.st_mode), status.st_nlink, None if is_folder else status.st_size


def open_file(name, flags):
    descriptor = os.open(name, flags, random.choice([0o666, 0o755, 0o400]))
    # A folder has no handle in a view, so one that is removed while it is open loses its mode and attributes.
    if stat.S_ISDIR(os.fstat(descriptor).st_mode):
        return os.close(descriptor)
    files.append(descriptor)
    if len(files) > 6:
        os.close(files.pop(random.randrange(len(files))))


def open_flags():
    return random.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR]) | sum(set(random.sample(OPEN_FLAGS, 2)))


def read_whole(name):
    with open(name, "rb") as whole:
        return zlib.crc32(whole.read())


def change_mapped(descriptor, offset):
    with mmap.mmap(descriptor, 0) as mapped:
        mapped[offset % len(mapped)] ^= 0xFF
        return zlib.crc32(mapped)


def set_time(name, time):
    os.utime(name, ns=(time, time), follow_symlinks=False)
    return os.lstat(name).st_mtime_ns


def copy(source, target, count):
    # A copy may stop short, so the caller goes on.
    done = 0
    while copied := os.copy_file_range(source, target, count - done, done, done):
        done += copied
    return done


OPERATIONS = {
    "open": lambda: open_file(path(), open_flags()),
    "create": lambda: open_file(path(), os.O_RDWR | os.O_CREAT),
    "reopen": lambda: open_file(f"/proc/self/fd/{file()}", os.O_RDONLY),
    "read": lambda: zlib.crc32(os.pread(file(), size(), size())),
    "read whole": lambda: read_whole(path()),
    "write": lambda: os.write(file(), random.randbytes(size())),
    "write at": lambda: os.pwrite(file(), random.randbytes(size()), size()),
    "map": lambda: change_mapped(file(), size()),
    "copy": lambda: copy(file(), file(), size()),
    "truncate": lambda: os.truncate(random.choice([path, file])(), size()),
    "allocate": lambda: checked(libc.fallocate(file(), random.choice([0, 1, 3]), *map(ctypes.c_long, [size(), size()]))),
    "sync": lambda: os.fsync(file()),
    "stat": lambda: summary(os.stat(random.choice([path, file])())),
    "lstat": lambda: summary(os.lstat(path())),
    "access": lambda: os.access(path(), random.choice([os.R_OK, os.W_OK, os.X_OK])),
    "list": lambda: sorted((entry.name, entry.is_symlink()) for entry in os.scandir(os.path.dirname(path()) or b".")),
    # Folders stay searchable: a view cannot move one that it cannot look into.
    "chmod": lambda: os.chmod(path(), random.choice([0o755, 0o700, 0o777, 0o555])),
    "fchmod": lambda: os.chmod(file(), random.choice([0o755, 0o644, 0o400, 0o200])),
    "umask": lambda: os.umask(random.choice([0, 0o022, 0o077])),
    "utime": lambda: set_time(path(), random.randrange(10**18)),
    "mkdir": lambda: os.mkdir(path()),
    "mkdir privately": lambda: os.mkdir(path(), 0o700),
    "rmdir": lambda: os.rmdir(path()),
    "unlink": lambda: os.unlink(path()),
    "rename": lambda: checked(libc.renameat2(AT_FDCWD, path(), AT_FDCWD, path(), random.choice([0, 0, 1, 2]))),
    "link": lambda: os.link(path(), path(), follow_symlinks=False),
    "symlink": lambda: os.symlink(path(), path()),
    "readlink": lambda: os.readlink(path()),
    "setxattr": lambda: os.setxattr(path(), "user.a", random.randbytes(20), random.choice([0, 1, 2])),
    "getxattr": lambda: os.getxattr(path(), "user.a"),
    "listxattr": lambda: [name for name in os.listxattr(path()) if name.startswith("user.")],
    "removexattr": lambda: os.removexattr(path(), "user.a"),
}


def attempt(operation):
    try:
        return operation()
    except OSError as error:
        return errno.errorcode[error.errno]
    except ValueError:  # An empty file cannot be mapped.
        return "EMPTY"


first, seeds, steps = map(int, sys.argv[1:])
for seed in range(first, first + seeds):
    random.seed(seed)
    os.umask(0o022)
    os.mkdir(str(seed))
    os.chdir(str(seed))
    for step in range(steps):
        name = random.choice(list(OPERATIONS))
        print(f"seed {seed}, step {step}: {name} -> {attempt(OPERATIONS[name])}")
    while files:
        os.close(files.pop())
    os.chdir("..")
