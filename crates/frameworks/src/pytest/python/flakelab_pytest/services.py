"""Tells which tests talk to something that they did not start, such as a database."""

from __future__ import annotations

import os
import sys
import weakref
from typing import Any

from . import databases, preload

#: Programs whose only purpose is to talk to a service.
CLIENTS = {"psql", "createdb", "dropdb", "mysql", "mariadb", "redis-cli", "mongosh", "docker", "kubectl", "curl"}
#: Without the preloaded library, connections made from C go unseen, so importing a driver has to count.
DRIVERS = ("psycopg2", "psycopg", "MySQLdb", "pyodbc", "oracledb", "grpc", "confluent_kafka")


class Services:
    def __init__(self) -> None:
        self._own_servers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._own_connections = self._other_connections = self._clients = self._programs = 0
        #: A test that uses one of these relies on what it set up there, and would set that up when alone.
        self.fixtures: set[str] = set()
        self._has_met_one = False

    def bind(self, socket: Any, _: object) -> None:
        self._own_servers.add(socket)

    def connect(self, _: object, address: Any) -> None:
        own = [server.getsockname() for server in self._own_servers if server.fileno() >= 0]
        if any(name == address or (type(address) is tuple and name[1:2] == address[1:2]) for name in own):
            self._own_connections += 1
        else:
            self._other_connections += 1

    def start_program(self, program: Any) -> None:
        self._programs += 1
        self._clients += os.fsdecode(program).rpartition("/")[2] in CLIENTS

    def reading(self) -> tuple[float, float]:
        """The contacts with a service so far, and all that may have been further ones."""
        connections = preload.connections() - self._own_connections - databases.private_connections
        contacts = connections if preload.IS_LOADED else self._other_connections
        return contacts + self._clients, preload.sends() + self._programs

    def was_used_since(self, before: tuple[float, float]) -> bool:
        contacts, traffic = self.reading()
        if not preload.IS_LOADED:
            return contacts > 0 or any(name in sys.modules for name in DRIVERS)
        self._has_met_one |= contacts > before[0]
        # A connection that an earlier test opened may still be in use.
        return contacts > before[0] or (self._has_met_one and traffic > before[1])
