import socket

from slurm_tpu.slurm.probe import answering


def test_only_a_listening_address_answers_and_names_are_not_looked_up():
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        alive = listening.getsockname()
        assert answering([deaf.getsockname(), alive, ("localhost", alive[1])]) == {alive}
