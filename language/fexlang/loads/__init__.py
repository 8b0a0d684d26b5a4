"""The syntax of the commands that change a table or a file: LOAD, MERGE and MODIFY."""
