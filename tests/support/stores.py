"""Looking into a store, and into the conversations that it holds."""

import sqlite3
from contextlib import closing

import psycopg


def sql(store, statement):
    connection = psycopg.connect(store) if "://" in store else sqlite3.connect(store)
    with closing(connection):
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else []
        connection.commit()
        return rows


def echo(request):
    return f"re: {request.messages[-1]['content']}"


def said(messages):
    return [message["content"] for message in messages]


def rows(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()
