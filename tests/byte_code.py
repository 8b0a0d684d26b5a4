"""An installed package has its byte code. An editable one may not, and then every new process compiles it again."""

import compileall

import agentsrv
import agentsrv_client
import fexlang


def compile_packages():
    for package in (agentsrv, agentsrv_client, fexlang):
        compileall.compile_dir(package.__path__[0], quiet=1)
