"""The public data sets that ./dev data can fetch: their sources, terms and hashes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dataset:
    folder: str  # Under datasets/, as under REPRISE_DATA_DIR.
    source: str  # The URL of the folder that holds the files.
    example: str
    credit: str
    terms: str
    sha256: dict[str, str]  # A .tar.gz is also unpacked, without its folders.
    flags: str = "--data {0}"  # The example's, for a folder.


GITHUB = "https://raw.githubusercontent.com"
DATASETS = {
    "cora": Dataset(
        folder="cora/planetoid",
        source=f"{GITHUB}/kimiyoung/planetoid/master/data",
        example="gcn",
        credit=(
            "McCallum, Nigam, Rennie and Seymore (2000); this subset by Getoor's LINQS group "
            "(Sen et al. 2008); the split by Yang, Cohen and Salakhutdinov (2016)."
        ),
        terms=(
            "The files come from the repository kimiyoung/planetoid, which is under the MIT "
            "licence. Cora itself is a research benchmark that states no licence."
        ),
        sha256={
            "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
            "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
            "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
            "ind.cora.test.index": (
                "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875"
            ),
            "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
            "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
            "ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
            "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
        },
    ),
    "mutag": Dataset(
        folder="mutag",
        source=f"{GITHUB}/ysig/GraKeL/master/grakel/tests/data/MUTAG",
        example="gin",
        credit="Debnath and others (1991); the graphs by Kriege and Mutzel (2012).",
        terms="The files come from the repository ysig/GraKeL, under the BSD 3-clause licence.",
        sha256={
            "MUTAG_A.txt": ("d9656ca7493f3445d737c711710bb36fd432dddd1c0ea32e1d4713c86ebd28e2"),
            "MUTAG_edge_labels.txt": (
                "4669ce755075ff86c3240709345745886400908fa637a49310459b9c267b3e56"
            ),
            "MUTAG_graph_indicator.txt": (
                "7d520a4d6c7961c0cdeabe076d8fe27e795b6d373485c9a2b744987e560a2056"
            ),
            "MUTAG_graph_labels.txt": (
                "a1518ea39ba3426bd42f57396b9c4baffe68e9adc718caeeab0119c6591a5f2c"
            ),
            "MUTAG_node_labels.txt": (
                "678f429965490e84dd27713017538c995fc05d1621beac910848b600015ee863"
            ),
        },
    ),
    "ag_news": Dataset(
        folder="ag_news",
        source=f"{GITHUB}/mhjabreel/CharCnn_Keras/master/data/ag_news_csv",
        example="text",
        flags="--data {0}/train.csv --test {0}/test.csv",
        credit="The corpus by Antonio Gulli; the classes by Zhang, Zhao and LeCun (2015).",
        terms="For non-commercial research only, as its readme.txt says.",
        sha256={
            "classes.txt": ("612dbfa932f07a6ed837295a7d5746ce7412e7bb4bc32ba919fdb3cda3a1b9b5"),
            "readme.txt": ("779c2e6bbf93dd810d9c7b318006daef7a4bfc34062002461d251dc10fb9f58c"),
            "test.csv": ("521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699"),
            "train.csv": ("76a0a2d2f92b286371fe4d4044640910a04a803fdd2538e0f3f29a5c6f6b672e"),
        },
    ),
    "fashion_mnist": Dataset(
        folder="fashion_mnist",
        source=f"{GITHUB}/zalandoresearch/fashion-mnist/master/data/fashion",
        example="sparse_cnn",
        credit="Xiao, Rasul and Vollgraf (2017), Zalando Research.",
        terms="The MIT licence.",
        sha256={
            "train-images-idx3-ubyte.gz": (
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
        },
    ),
    "cifar10": Dataset(
        folder="cifar10",
        source="https://www.cs.toronto.edu/~kriz",
        example="sparse_cnn",
        credit="Krizhevsky, Nair and Hinton.",
        terms="It states no licence, and asks that you cite Krizhevsky (2009).",
        sha256={
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            ),
        },
    ),
    "camels_sample": Dataset(
        folder="camels_sample",
        source=f"{GITHUB}/neuralhydrology/neuralhydrology/master/test/test_data/camels_us",
        example="runoff",
        flags="--data {0} --seq-length 90",
        credit=(
            "Newman and others (2015), and Addor and others (2017); discharge by the USGS; "
            "NLDAS by NASA and NOAA."
        ),
        terms=(
            "The files come from NeuralHydrology's repository, under the BSD 3-clause licence. "
            "CAMELS asks that you cite both papers."
        ),
        sha256={
            "basin_mean_forcing/nldas/01022500_lump_nldas_forcing_leap.txt": (
                "b21d8fac6d985d7ce6981ba9633a3ae10a82d70756fe8c0603c5bb49515cb127"
            ),
            "basin_mean_forcing/nldas/01547700_lump_nldas_forcing_leap.txt": (
                "5a3092cfd9ccc1556145e1827d7b6586153a1238bc8a842710689c4580b6905e"
            ),
            "basin_mean_forcing/nldas/02064000_lump_nldas_forcing_leap.txt": (
                "9202bd2d9d7375cd04cfb25915148ac2f15607463d08e022c22a6f9154bde8fb"
            ),
            "basin_mean_forcing/nldas/03015500_lump_nldas_forcing_leap.txt": (
                "e72b6a2e7cae7396729b9aac4a0029f9f85487b0c6a51f6ad627f9478dcf5826"
            ),
            "camels_attributes_v2.0/camels_clim.txt": (
                "6a3a80256afbaea13f59f279c174d3c010156b826ffb53a4cfb5508814404f5f"
            ),
            "camels_attributes_v2.0/camels_geol.txt": (
                "2ffe3871541b93bde02f72df6c34933cb91edb45af363fd7d50c3eaa7da0b5e6"
            ),
            "camels_attributes_v2.0/camels_hydro.txt": (
                "7dcae3ea8c28e6485fc9e39b3c5e8bb509d6354ebe9b0b98873ec47fa36e3c41"
            ),
            "camels_attributes_v2.0/camels_name.txt": (
                "f3a85272cd934c6e12386db5f21979675fc891844250a335135786ad9a2de445"
            ),
            "camels_attributes_v2.0/camels_soil.txt": (
                "2acabec448fda2d7d93c2182a8a148e0f6a2dfc40f6f0944ec09eda6eeea0a6d"
            ),
            "camels_attributes_v2.0/camels_topo.txt": (
                "b64ca9923bcaccf21dde33137903797919e8d6732edd7849f8534e0ddcbec8e8"
            ),
            "camels_attributes_v2.0/camels_vege.txt": (
                "ea97f5d91a2f5acccef21df08417729aade51afe9a2651ab30c2990e7ad63d74"
            ),
            "camels_attributes_v2.0/readme.txt": (
                "fcdd3169b6b7c026358d605aee7acff419c332038fe41969afb93e4edac7370f"
            ),
            "usgs_streamflow/01022500_streamflow_qc.txt": (
                "b6d2a5397fbab6533555040ea916d9999dd2551594318fd19bbbb3f5d9f77d8d"
            ),
            "usgs_streamflow/01547700_streamflow_qc.txt": (
                "1eb1c9788834c53b9e63dafae5d85a6875f205f3e8a994fc22c937c58ddeec86"
            ),
            "usgs_streamflow/02064000_streamflow_qc.txt": (
                "c9045488f0232cb0c59abf5ff89181cbec4ce86e3357df07c2c2b0fcf3ac0836"
            ),
            "usgs_streamflow/03015500_streamflow_qc.txt": (
                "3c85ccbb3632e8a28231de99226e5f82868f8b603efffcf1a2164d459a27ac2d"
            ),
        },
    ),
}
